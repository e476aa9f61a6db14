# One program holds every target. Built with libFuzzer's instrumentation it is the fuzzer, and
# otherwise it replays files.
file(GLOB readers ${PROJECT_SOURCE_DIR}/cli/arrow.c ${PROJECT_SOURCE_DIR}/cli/input/*.c)
list(FILTER readers EXCLUDE REGEX "/table\\.c$")
add_library(fuzz_readers OBJECT ${readers})
target_include_directories(fuzz_readers PUBLIC ${PROJECT_SOURCE_DIR}/cli)
target_link_libraries(fuzz_readers PRIVATE lakedex_objects)
target_compile_definitions(fuzz_readers PRIVATE free=fuzz_free_later)
# The linter sees these files as the command builds them.
set_target_properties(fuzz_readers PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

set(sources clouds.c files.c filters.c memory_store.c queries.c tables.c targets.c text.c)

if(LAKEDEX_SANITIZE MATCHES fuzzer)
  set(program fuzzer)
  add_executable(fuzzer fuzzer.c ${sources})
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
else()
  set(program fuzz_replay)
  add_executable(fuzz_replay replay.c ${sources})
endif()
target_link_libraries(${program} PRIVATE lakedex_objects fuzz_readers)
# Whatever URI an input names, it reaches no file, program or network.
foreach(call ldx_store_open ldx_local_store_open ldx_http_libraries_load ldx_connections_perform
             posix_spawnp crc32_z)
  target_link_options(${program} PRIVATE LINKER:--wrap=${call})
endforeach()
