add_library(rudajit-survey MODULE EXCLUDE_FROM_ALL calls.cpp ../cpu_limits.cpp)
target_link_libraries(rudajit-survey PRIVATE rudajit-support rudajit)
set_target_properties(rudajit-survey PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python
                                                CXX_VISIBILITY_PRESET default)
