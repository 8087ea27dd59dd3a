# Finds the headers of the CUDA driver and of NVRTC. Nothing of CUDA is linked: both are opened at run time.
set(RUDAJIT_CUDA_ROOT "" CACHE PATH "A CUDA toolkit, or a folder that holds NVIDIA's wheels, for when none is installed")

# A wheel's build has NVIDIA's wheels in CMAKE_PREFIX_PATH.
list(TRANSFORM CMAKE_PREFIX_PATH APPEND /nvidia OUTPUT_VARIABLE wheel_roots)
set(cuda_roots ${RUDAJIT_CUDA_ROOT} ${RUDAJIT_CUDA_ROOT}/nvidia $ENV{CUDA_HOME} /usr/local/cuda /opt/cuda ${wheel_roots})
find_path(RUDAJIT_CUDA_INCLUDE cudaTypedefs.h HINTS ${cuda_roots}
          PATH_SUFFIXES include cu13/include cuda_runtime/include REQUIRED)
find_path(RUDAJIT_NVRTC_INCLUDE nvrtc.h HINTS ${cuda_roots}
          PATH_SUFFIXES include cu13/include cuda_nvrtc/include REQUIRED)
find_library(RUDAJIT_NVRTC_LIBRARY NAMES libnvrtc.so.13 libnvrtc.so.12 HINTS ${cuda_roots}
             PATH_SUFFIXES lib64 lib cu13/lib cuda_nvrtc/lib REQUIRED)
cmake_path(GET RUDAJIT_NVRTC_LIBRARY PARENT_PATH RUDAJIT_NVRTC_FOLDER)
if(SKBUILD)
  # That folder is a temporary one, which anybody could make again and put a library in.
  set(RUDAJIT_NVRTC_FOLDER /opt/cuda/lib64)
endif()

add_library(rudajit-cuda-headers INTERFACE)
target_include_directories(rudajit-cuda-headers SYSTEM INTERFACE ${RUDAJIT_CUDA_INCLUDE} ${RUDAJIT_NVRTC_INCLUDE})
