import Hitherto.Guards.Claims
import Hitherto.Guards.Counterexamples
import Hitherto.Guards.Examples
import Hitherto.Guards.Protocol
