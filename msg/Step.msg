# The evidence of one step.
float64[] probs
float64 relevance 1.0
float64[<=1] presence
float64[<=3] pose          # x, y and yaw in the map frame.
string text                # What was said, in a dialogue.
