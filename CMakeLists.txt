cmake_minimum_required(VERSION 3.22)
file(STRINGS include/lakedex/lakedex.h version_line REGEX "define LDX_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(lakedex VERSION ${version} LANGUAGES C)

option(LAKEDEX_PYTHON "Build the Python package" ON)
option(LAKEDEX_JAVA "Build the JNI library" OFF)
option(LAKEDEX_TESTS "Build the C tests" OFF)
option(LAKEDEX_WERROR "Treat warnings as errors" OFF)
set(LAKEDEX_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_C_FLAGS_RELEASE "-O2")

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -Wformat=2 -Wno-format-nonliteral -Wno-missing-field-initializers
                    $<$<C_COMPILER_ID:GNU>:-Wno-format-truncation> -fno-math-errno)
if(LAKEDEX_WERROR)
  add_compile_options(-Werror)
endif()
if(LAKEDEX_SANITIZE)
  add_compile_options(-fsanitize=${LAKEDEX_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -g1 -O1)
  add_link_options(-fsanitize=${LAKEDEX_SANITIZE})
  # Unlike GCC's, Clang's check objects to NULL + 0, which is where an empty buffer ends.
  add_compile_options($<$<C_COMPILER_ID:Clang>:-fno-sanitize=pointer-overflow>)
endif()

include(cmake/dependencies.cmake)

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.c)
add_library(lakedex_objects OBJECT ${library_sources})
target_include_directories(lakedex_objects PUBLIC include src)
target_link_libraries(lakedex_objects PUBLIC PkgConfig::DEPENDENCIES Threads::Threads m
                                             ${CMAKE_DL_LIBS})

# Shipped plugins are linked in, each under an entry point of its own, so nothing has to find them.
foreach(plugin ngram lumina)
  file(GLOB plugin_sources CONFIGURE_DEPENDS plugins/${plugin}/*.c)
  target_sources(lakedex_objects PRIVATE ${plugin_sources})
  set_source_files_properties(${plugin_sources} PROPERTIES COMPILE_DEFINITIONS
                              ldx_plugin_manifest=lakedex_${plugin}_manifest)
endforeach()

add_library(lakedex SHARED)
target_link_libraries(lakedex PRIVATE lakedex_objects)
target_include_directories(lakedex PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)

set_target_properties(lakedex PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR})
target_link_options(lakedex PRIVATE -Wl,--version-script=${PROJECT_SOURCE_DIR}/cmake/lakedex.map)
add_library(lakedex::lakedex ALIAS lakedex)

add_subdirectory(cli)
add_subdirectory(duckdb)
if(LAKEDEX_PYTHON)
  add_subdirectory(python)
endif()
if(LAKEDEX_JAVA)
  add_subdirectory(java)
endif()

if(SKBUILD)
  include(cmake/wheel.cmake)
else()
  set_target_properties(lakedex PROPERTIES VERSION ${PROJECT_VERSION})
  include(cmake/install.cmake)
endif()

add_executable(time_calls EXCLUDE_FROM_ALL bench/callers/time_calls.c)
target_link_libraries(time_calls PRIVATE lakedex)

if(LAKEDEX_TESTS)
  enable_testing()
  add_subdirectory(tests/c)
endif()

if(LAKEDEX_TESTS OR LAKEDEX_SANITIZE MATCHES fuzzer)
  add_subdirectory(fuzz)
endif()
