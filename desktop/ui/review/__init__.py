"""The review list, where the user approves or denies the changes that Claude proposes."""
