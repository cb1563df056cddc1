# The options that are still open after one step of an episode.
std_msgs/Header header
string episode
uint32 step                # From 1. It is 0 if the episode broke before its first step.
string question
string[] options
string[] kept              # The prediction set.
float64[] probabilities    # For each of `options`: the belief behind `best_guess`.
string best_guess
float64 threshold          # Infinite when every option is kept.
float64 target_coverage

# marginal, pac, selective or asymptotic: claimed only for the final set of an episode that ran its
# course. Otherwise none, uncalibrated or withdrawn, and `note` says why.
string guarantee
string profile_id
bool final

# Empty until final. Then: answered, empty, budget spent, nothing left to explore, cancelled,
# sensor failure, navigation failure, scorer failure or time limit.
string reason
string note
