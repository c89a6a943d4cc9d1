# Copied into <build folder>/toolchain, beside the compilers that it names.
include("${CMAKE_CURRENT_LIST_DIR}/machine.cmake")
set(CMAKE_SYSTEM_NAME Linux)

set(bin "${CMAKE_CURRENT_LIST_DIR}/bin")
set(CMAKE_C_COMPILER "${bin}/gcc")
set(CMAKE_CXX_COMPILER "${bin}/g++")
set(CMAKE_CUDA_HOST_COMPILER "${bin}/g++")
set(CMAKE_AR "${bin}/ar" CACHE FILEPATH "")
set(CMAKE_RANLIB "${bin}/ranlib" CACHE FILEPATH "")

# MLAS's x86 assembly would ask for an executable stack, which glibc 2.41 refuses to load.
set(CMAKE_SHARED_LINKER_FLAGS_INIT "-Wl,--as-needed,-z,noexecstack")
set(CMAKE_MODULE_LINKER_FLAGS_INIT "${CMAKE_SHARED_LINKER_FLAGS_INIT}")
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_INSTALL_RPATH "$ORIGIN")

# Nothing of the build machine's may be found in place of the target's.
cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH build_folder)
set(CMAKE_FIND_ROOT_PATH "${CMAKE_CURRENT_LIST_DIR}/sysroot" "${build_folder}")
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
