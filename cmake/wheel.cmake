# What a wheel holds beside the Python files.
set(LAKEDEX_LICENSES "" CACHE PATH "The licences of the libraries that are linked statically")

set_target_properties(lakedex_python PROPERTIES INSTALL_RPATH $ORIGIN/lib)
install(TARGETS lakedex_python DESTINATION lakedex)
install(DIRECTORY include DESTINATION lakedex)

# A wheel cannot hold links, so the name that linkers look for is a linker script.
install(TARGETS lakedex LIBRARY DESTINATION lakedex/lib NAMELINK_SKIP)
file(GENERATE OUTPUT script/liblakedex.so CONTENT "INPUT($<TARGET_SONAME_FILE_NAME:lakedex>)\n")
install(FILES ${PROJECT_BINARY_DIR}/script/liblakedex.so DESTINATION lakedex/lib)
# As a file, since stripping it would remove its footer.
install(FILES $<TARGET_FILE:lakedex_duckdb> DESTINATION lakedex/lib)

install(TARGETS lakedex_cli DESTINATION ${SKBUILD_SCRIPTS_DIR})
install(DIRECTORY ${PROJECT_BINARY_DIR}/share DESTINATION ${SKBUILD_DATA_DIR} OPTIONAL)
if(LAKEDEX_LICENSES)
  install(DIRECTORY ${LAKEDEX_LICENSES}/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses/bundled)
endif()
