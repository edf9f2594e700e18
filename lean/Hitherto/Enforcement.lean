import Hitherto.Enforcement.Claims
import Hitherto.Enforcement.Counterexamples
import Hitherto.Enforcement.Examples
import Hitherto.Enforcement.Protocol
