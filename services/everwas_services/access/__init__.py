"""Who may call: keys, sign-in tickets, OAuth, and the checks that every request passes."""
