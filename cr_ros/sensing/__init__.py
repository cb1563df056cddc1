"""From a real camera's messages to frames. They may be rclpy's or a bag's; ROS is not imported."""
