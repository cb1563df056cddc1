"""ROS 2 nodes: they convert messages, make one call and publish. The only users of rclpy."""
