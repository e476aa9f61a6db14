pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# Tests reach the library's internals, so they link it statically.
file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(lakedex_testing STATIC ${support_sources})
target_include_directories(lakedex_testing PUBLIC .)
target_link_libraries(lakedex_testing PUBLIC lakedex_objects PkgConfig::CMOCKA)
target_link_options(lakedex_testing INTERFACE LINKER:--wrap=_skip) # support/skips.c

# Each test_*.c is a cmocka program. Each tools/*.c is a program that Python tests drive.
file(GLOB programs CONFIGURE_DEPENDS test_*.c tools/*.c)
foreach(source ${programs})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE lakedex_testing)
  if(name MATCHES "^test_")
    add_test(NAME ${name} COMMAND ${name})
  endif()
endforeach()

# The library with the system's calls wrapped, so that it needs no hooks of its own for faults.
add_executable(run_with_fault faults/run_with_fault.c faults/inject.c)
target_link_libraries(run_with_fault PRIVATE lakedex_objects)
foreach(call malloc calloc free mmap munmap open close opendir readdir closedir stat pread pwrite
             fsync mkdir mkostemp remove unlink renameat2)
  target_link_options(run_with_fault PRIVATE LINKER:--wrap=${call})
endforeach()
