import Hitherto.Guards.Values

/-!
A part of Python's `re` (spec/guards.md, G25): characters, `.`, classes, groups, `|`, `*`, `+`, `?`,
`^`, `$`, and `\b`, `\d`, `\s` and `\w` on ASCII text. Nothing here is proved.
-/

namespace Hitherto.Guards.Regexes

/-- From a text and the places where a match may start, to those where it may end. -/
abbrev Matcher := Array Nat → List Nat → List Nat

def point (test : Nat → Bool) : Matcher := fun text starts =>
  (starts.filter (text[·]?.any test)).map (· + 1)

def place (test : Array Nat → Nat → Bool) : Matcher := fun text => List.filter (test text)

def either (a b : Matcher) : Matcher := fun text starts =>
  (a text starts ++ b text starts).eraseDups

partial def repeated (body : Matcher) : Matcher := fun text starts =>
  let more := (body text starts).removeAll starts
  if more.isEmpty then starts else repeated body text (starts ++ more)

def isWord (point : Nat) : Bool := (Char.ofNat point).isAlphanum || point = '_'.toNat

/-- It may use the classes that depend on Unicode's tables only if told that all text is ASCII. -/
abbrev Parser := ReaderT Bool (StateT Text Option)

def next : Parser Nat := do
  let point :: rest ← get | failure
  set rest
  return point

def word (expected : String) : Parser Unit :=
  expected.toList.forM fun c => do guard ((← next) = c.toNat)

def category : Parser (Nat → Bool) := do
  guard (← read)
  (word "\\d" *> pure (Char.ofNat · |>.isDigit)) <|> (word "\\w" *> pure isWord) <|>
    (word "\\s" *> pure fun point => 9 ≤ point && point ≤ 13 || 28 ≤ point && point ≤ 32)

/-- A character that stands for itself. Those in `special` must be escaped to do so. -/
def literal (special : String) : Parser Nat := do
  let point ← next
  guard (!special.toList.any (·.toNat = point))
  if point ≠ '\\'.toNat then return point
  (word "n" *> pure 10) <|> (word "t" *> pure 9) <|> do
    let escaped ← next
    guard (!(Char.ofNat escaped).isAlphanum)
    return escaped

/-- The members of a class, and its closing bracket. -/
partial def members : Parser (Nat → Bool) := do
  let first ← category <|> do
    let low ← literal "[]-"
    let high ← (word "-" *> literal "[]-") <|> pure low
    return fun point => low ≤ point && point ≤ high
  let rest ← (word "]" *> pure fun _ => false) <|> members
  return fun point => first point || rest point

def anchor : Parser Matcher :=
  (word "^" *> pure (place fun _ n => n = 0)) <|>
  (word "$" *> pure (place fun text n => text.extract n ∈ [#[], #[10]])) <|>
  do
    guard (← read)
    word "\\b"
    return place fun text n => (0 < n && text[n - 1]?.any isWord) != text[n]?.any isWord

def single : Parser (Nat → Bool) := do
  if (← optional (word "[")).isSome then
    let negated := (← optional (word "^")).isSome
    let test ← members
    return (test · != negated)
  (word "." *> pure (· != 10)) <|> category <|> (fun c => (· == c)) <$> literal "()|*+?{[^$"

/-- A lazy repeat finds a match wherever a greedy one does. -/
def quantified (body : Matcher) : Parser Matcher :=
  (((word "*" *> pure (repeated body)) <|>
    (word "+" *> pure fun text => repeated body text ∘ body text) <|>
    (word "?" *> pure (either body fun _ => id))) <* optional (word "?")) <|> pure body

mutual
partial def sequence : Parser Matcher := do
  let group := word "(" *> optional (word "?:") *> choice <* word ")"
  let some first ← optional (anchor <|> (group <|> point <$> single) >>= quantified)
    | return fun _ => id
  let rest ← sequence
  return fun text => rest text ∘ first text

partial def choice : Parser Matcher := do
  let first ← sequence
  (word "|" *> either first <$> choice) <|> pure first
end

/-- Whether the pattern finds a match in a text, or `none` if it is not of this part of `re`. -/
def search (pattern : Text) (isAscii : Bool) : Option (Text → Bool) := do
  let (matcher, []) ← choice isAscii pattern | none
  return fun text => !(matcher text.toArray (List.range (text.length + 1))).isEmpty

end Hitherto.Guards.Regexes
