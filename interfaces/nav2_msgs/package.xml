<?xml version="1.0"?>
<package format="3">
  <name>nav2_msgs</name>
  <version>0.0.0</version>
  <description>The one type of nav2_msgs that cr_ros needs where ROS 2 comes from PyPI.</description>
  <maintainer email="maintainers@example.org">cr_ros maintainers</maintainer>
  <license>Apache-2.0</license>
  <member_of_group>rosidl_interface_packages</member_of_group>
</package>
