"""From rankings to figures: scores, statistics, leaderboards, and other tools' lists."""
