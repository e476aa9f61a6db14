# One program holds every target. Built with libFuzzer's instrumentation it is the fuzzer, and
# otherwise it replays files.
file(GLOB readers ${PROJECT_SOURCE_DIR}/cli/arrow.c ${PROJECT_SOURCE_DIR}/cli/input/*.c)
list(FILTER readers EXCLUDE REGEX "/table\\.c$")
set_source_files_properties(${readers} PROPERTIES COMPILE_DEFINITIONS free=fuzz_free_later)
set(sources files.c filters.c memory_store.c queries.c tables.c targets.c ${readers})

if(LAKEDEX_SANITIZE MATCHES fuzzer)
  set(program fuzzer)
  add_executable(fuzzer fuzzer.c ${sources})
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
else()
  set(program fuzz_replay)
  add_executable(fuzz_replay replay.c ${sources})
endif()
target_include_directories(${program} PRIVATE ${PROJECT_SOURCE_DIR}/cli)
target_link_libraries(${program} PRIVATE lakedex_objects)
# Whatever URI an input names, it reaches neither a file nor the network.
target_link_options(${program} PRIVATE -Wl,--wrap=ldx_store_open)
