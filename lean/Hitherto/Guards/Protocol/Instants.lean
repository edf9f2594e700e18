import Hitherto.Guards.Values

/-! Dates and times of day (spec/guards.md, G55). Nothing here is proved. -/

namespace Hitherto.Guards.Instants

abbrev Parser := StateT Text Option

def oneOf (choices : String) : Parser Char := do
  let point :: rest ← get | failure
  guard (choices.toList.any (·.toNat = point))
  set rest
  return Char.ofNat point

def digit : Parser Nat := return (← oneOf "0123456789").toNat - '0'.toNat

def twoDigits (most : Nat) : Parser Nat := do
  let number := 10 * (← digit) + (← digit)
  guard (number ≤ most)
  return number

/-- The digits after a point, of which it reads at most `room`. -/
def fraction : (room : Nat) → Parser Rat
  | 0 => failure
  | room + 1 => return ((← digit) + (← fraction room <|> pure 0)) / 10

def leapYearsTo (year : Nat) : Nat := year / 4 - year / 100 + year / 400

/-- Days since the start of the year 1. -/
def date : Parser Nat := do
  let year := 100 * (← twoDigits 99) + (← twoDigits 99)
  let month ← oneOf "-" *> twoDigits 12
  let february := 28 + leapYearsTo year - leapYearsTo (year - 1)
  let lengths := [31, february, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]
  let day ← oneOf "-" *> twoDigits (lengths.getD (month - 1) 0)
  guard (0 < year && 0 < month && 0 < day)
  return 365 * (year - 1) + leapYearsTo (year - 1) + (lengths.take (month - 1)).sum + day - 1

/-- Seconds ahead of UTC. -/
def zone : Parser Rat := (oneOf "Zz" *> pure 0) <|> do
  let sign : Rat := if (← oneOf "+-") == '+' then 1 else -1
  let hours ← twoDigits 23
  let minutes : Nat ← (optional (oneOf ":") *> twoDigits 59) <|> pure 0
  return sign * (3600 * hours + 60 * minutes)

def timeOfDay : Parser Rat := do
  let hours ← twoDigits 23
  let minutes ← oneOf ":" *> twoDigits 59
  let seconds : Parser Rat :=
    return (← oneOf ":" *> twoDigits 59) + (← (oneOf ".," *> fraction 1000) <|> pure 0)
  return 3600 * hours + 60 * minutes + (← seconds <|> pure 0) - (← zone <|> pure 0)

def daysBefore1970 : Nat := 365 * 1969 + leapYearsTo 1969

def seconds : Value → Option Rat
  | .text points => Prod.fst <$> (StateT.run · points) do
    let days ← date
    let time ← (oneOf "Tt " *> timeOfDay) <|> pure 0
    guard (← get).isEmpty
    return 86400 * ((days : Rat) - daysBefore1970) + time
  | _ => none

end Hitherto.Guards.Instants
