pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

set(api_version v1.5.6)
string(REPLACE x86_64 amd64 machine ${CMAKE_SYSTEM_PROCESSOR})
string(REPLACE aarch64 arm64 machine ${machine})

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(lakedex_duckdb MODULE ${sources})
target_compile_definitions(lakedex_duckdb PRIVATE DUCK_API_VERSION="${api_version}")
target_link_libraries(lakedex_duckdb PRIVATE lakedex PkgConfig::JANSSON Threads::Threads m)
target_link_options(lakedex_duckdb PRIVATE -Wl,--exclude-libs,ALL)
# It lies beside the library wherever it goes.
set_target_properties(lakedex_duckdb PROPERTIES OUTPUT_NAME lakedex PREFIX "" SUFFIX .duckdb_extension
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                      BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)

# DuckDB reads the last 512 bytes: eight fields of 32, and a signature, which is left empty.
add_custom_command(TARGET lakedex_duckdb POST_BUILD VERBATIM
                   COMMAND printf "%96s%-32s%-32s%-32s%-32s%-288s" " " C_STRUCT v${PROJECT_VERSION}
                           ${api_version} linux_${machine} 4
                           | tr " " "\\000" >> $<TARGET_FILE:lakedex_duckdb>)
