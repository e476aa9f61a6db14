pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_executable(lakedex_cli ${sources})
target_include_directories(lakedex_cli PRIVATE .)
# Where pip puts the package depends on the Python, so the command of a wheel holds the library.
target_link_libraries(lakedex_cli PRIVATE $<IF:$<BOOL:${SKBUILD}>,lakedex_objects,lakedex>
                                          PkgConfig::JANSSON m)
set_target_properties(lakedex_cli PROPERTIES OUTPUT_NAME lakedex
                                             RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# The command writes its own manual page and completion scripts, laid out as they are installed.
function(write_with_command path)
  get_filename_component(folder share/${path} DIRECTORY)
  add_custom_command(OUTPUT ${PROJECT_BINARY_DIR}/share/${path}
                     COMMAND ${CMAKE_COMMAND} -E make_directory ${folder}
                     COMMAND lakedex_cli ${ARGN} > share/${path}
                     DEPENDS lakedex_cli WORKING_DIRECTORY ${PROJECT_BINARY_DIR})
  target_sources(lakedex_share PRIVATE ${PROJECT_BINARY_DIR}/share/${path})
endfunction()

if(NOT CMAKE_CROSSCOMPILING)
  add_custom_target(lakedex_share ALL)
  write_with_command(man/man1/lakedex.1 manual)
  write_with_command(bash-completion/completions/lakedex completion bash)
  write_with_command(zsh/site-functions/_lakedex completion zsh)
  write_with_command(fish/vendor_completions.d/lakedex.fish completion fish)
endif()
