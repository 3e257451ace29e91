"""Access control: the user's rules, the firm's policy and write approvals."""
