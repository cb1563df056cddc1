# What an episode began under. Hand it back with every later request.
float64 started            # Seconds since 1970; 0 before the episode has begun.
string profile_id          # Empty when uncalibrated.
float64 coverage
bool enrolled              # The episode runs to the budget, and is recorded for labelling.
