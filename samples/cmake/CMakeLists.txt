# Like composable_kernel, this turns the target list into a host macro, and gives one file a shorter list.
cmake_minimum_required(VERSION 3.21)
project(sample CXX)

set(GPU_TARGETS "gfx900;gfx1030" CACHE STRING "The GPUs to build for")
set(hip -xhip -nogpuinc -nogpulib -fhip-new-launch-api -mcode-object-version=4)
list(TRANSFORM GPU_TARGETS PREPEND --offload-arch= OUTPUT_VARIABLE every_target)

add_library(sample SHARED ../hip/scale.hip ../hip/offset.hip)
set_target_properties(sample PROPERTIES SOVERSION 1)
set_source_files_properties(../hip/scale.hip PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "${hip};${every_target}")
set_source_files_properties(../hip/offset.hip PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "${hip};--offload-arch=gfx900")
if("gfx1030" IN_LIST GPU_TARGETS)
    target_compile_definitions(sample PRIVATE ANSWER=1030)
endif()

include(GNUInstallDirs)
install(TARGETS sample)
