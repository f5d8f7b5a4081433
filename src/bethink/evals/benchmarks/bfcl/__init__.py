"""The Berkeley Function Calling Leaderboard (Patil et al.): its one-turn Python categories."""
