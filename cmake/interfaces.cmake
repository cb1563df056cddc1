# Generates this project's msg/, srv/ and action/. The arguments are the packages that they use.
macro(generate_interfaces)
  foreach(package ament_cmake rosidl_default_generators action_msgs ${ARGN})
    find_package(${package} REQUIRED)
  endforeach()
  # PyPI's ROS wheels export include paths of the machine that built them.
  get_directory_property(targets IMPORTED_TARGETS)
  list(FILTER targets INCLUDE REGEX "__rosidl_generator_py$")
  foreach(target ${targets})
    get_target_property(includes ${target} INTERFACE_INCLUDE_DIRECTORIES)
    if(includes MATCHES "^/opt/python/")
      set_target_properties(${target} PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "")
    endif()
  endforeach()
  file(GLOB definitions RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS
    msg/*.msg srv/*.srv action/*.action)
  rosidl_generate_interfaces(${PROJECT_NAME} ${definitions} DEPENDENCIES ${ARGN})
  ament_export_dependencies(rosidl_default_runtime)
endmacro()
