"""Array types, compiled code and fast arithmetic. Nothing here knows any physics."""
