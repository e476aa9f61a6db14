# The toolchain of `make wheel`: this machine's GCC with the old C library in build/sysroot.
if(NOT CMAKE_HOST_SYSTEM_PROCESSOR STREQUAL x86_64)
  message(FATAL_ERROR "`make wheel` is for x86-64. On this machine, use `pip install .`")
endif()
get_filename_component(CMAKE_SYSROOT ../build/sysroot/x86_64-conda-linux-gnu/sysroot ABSOLUTE
                       BASE_DIR ${CMAKE_CURRENT_LIST_DIR})
set(CMAKE_C_COMPILER gcc)
set(CMAKE_CXX_COMPILER g++)

# The headers of Python, xxHash, libcurl and OpenSSL are this machine's.
set(CMAKE_C_FLAGS_INIT "-idirafter /usr/include/x86_64-linux-gnu -idirafter /usr/include")
# Snappy needs a few old functions of the C++ library, which every manylinux system has. What this
# machine's copy of it needs in turn does not matter.
set(CMAKE_C_STANDARD_LIBRARIES_INIT "-lstdc++ -Wl,--allow-shlib-undefined")
# GCC looks beside itself before it looks in the sysroot, and would find this machine's C library.
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-B${CMAKE_SYSROOT}/usr/lib64 -L${CMAKE_SYSROOT}/usr/lib64")
endforeach()
