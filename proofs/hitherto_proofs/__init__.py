"""Machine-checked claims about Hitherto: by Lean, by Z3 and by CrossHair.

Each method gives `claims`, which `hitherto prove` gathers. A claim is proved, checked to a bound,
tested, failed or unknown, and names its evidence.

- `lean` builds and audits the Lean project: theorems about models of the algorithms.
- `invariants` has Z3 show that settlement's invariants are inductive.
- `compiled` is translation validation: Z3 compares a generated step with the guards' meaning.
- `contracts` executes the product's own Python symbolically, with CrossHair.

`programs` fetches and caches large tools, such as Lean. The runtime never imports this package.
"""
