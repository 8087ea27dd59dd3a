# The package is laid out in BUILD/python as it is in the wheel, so that PYTHONPATH can name it.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind 3.1 REQUIRED CONFIG)

set(package ${PROJECT_BINARY_DIR}/python/rudajit)
file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
# With nanobind's backend in a package of its own, one module on the stable ABI serves every Python from 3.10 on.
nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS BACKEND_MODULE nanobind_backend ${sources})
target_compile_options(_core PRIVATE -fno-plt ${warm_call_options})
target_link_libraries(_core PRIVATE rudajit)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN/lib)

file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/rudajit rudajit/[!_]* rudajit/_*.py)
foreach(module IN LISTS modules)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/rudajit/${module} ${package}/${module} SYMBOLIC)
endforeach()
file(CREATE_LINK ../../bin ${package}/bin SYMBOLIC)

nanobind_add_stub(rudajit-python MODULE rudajit._core OUTPUT ${package}/_core.pyi INCLUDE_PRIVATE
                  PYTHON_PATH ${PROJECT_BINARY_DIR}/python DEPENDS _core)

if(SKBUILD)
  install(TARGETS _core DESTINATION .)
  install(FILES ${package}/_core.pyi DESTINATION .)
  # A bare system has no libgomp. The copy keeps its name, so a process that also has PyTorch's loads only one.
  if(OpenMP_gomp_LIBRARY)
    file(REAL_PATH ${OpenMP_gomp_LIBRARY} libgomp)
    install(FILES ${libgomp} DESTINATION lib RENAME libgomp.so.1)
  endif()
  # A bare name that the library opens is searched for here: this finds the NVRTC of rudajit[cuda].
  set_target_properties(rudajit PROPERTIES
                        INSTALL_RPATH "$ORIGIN;$ORIGIN/../../nvidia/cu13/lib;$ORIGIN/../../nvidia/cuda_nvrtc/lib")
endif()
