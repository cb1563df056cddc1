# One line of a dialogue.
std_msgs/Header header
string episode
string speaker             # opening, asker or answerer.
string text
bool awaits_reply          # A person is to answer this, on the topic `reply`.
