import Hitherto.Workflows.Claims
import Hitherto.Workflows.Counterexamples
import Hitherto.Workflows.Examples
import Hitherto.Workflows.Protocol
