import Hitherto.Enforcement
import Hitherto.Guards
import Hitherto.Settlement
import Hitherto.Workflows
