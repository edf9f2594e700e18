"""Every contract, by name."""

from hitherto_proofs.contracts import comparing, completion_jobs, merging, phases, scopes
from hitherto_proofs.contracts.contract import Contract

CONTRACTS = {
    item.name: item
    for module in (comparing, merging, scopes, phases, completion_jobs)
    for item in vars(module).values()
    if isinstance(item, Contract)
}
