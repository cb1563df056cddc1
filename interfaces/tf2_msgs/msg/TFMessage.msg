# The same field as Jazzy's type, so the same type hash. Built by pip alone.
geometry_msgs/TransformStamped[] transforms
