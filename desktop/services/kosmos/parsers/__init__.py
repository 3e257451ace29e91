"""The only code that reads Kosmos's text: pure functions from the text of every generation to typed models.

Kosmos does not escape user text, which can therefore contain line breaks and imitate a row. Patterns are kept as
strings and compiled on first use, because a server imports this package before it answers the tool list.
"""
