"""Operations on sessions, and the policy of each session kind."""
