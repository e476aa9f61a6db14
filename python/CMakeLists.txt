find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

file(GLOB sources CONFIGURE_DEPENDS native/*.c)
Python_add_library(lakedex_python MODULE ${sources})
target_compile_definitions(lakedex_python PRIVATE Py_LIMITED_API=0x030B0000)
target_link_libraries(lakedex_python PRIVATE lakedex)
set_target_properties(lakedex_python PROPERTIES OUTPUT_NAME _native SUFFIX .abi3.so
                                                LIBRARY_OUTPUT_DIRECTORY lakedex)

if(SKBUILD)
  set_target_properties(lakedex_python PROPERTIES INSTALL_RPATH $ORIGIN/lib)
  install(TARGETS lakedex_python DESTINATION lakedex)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/include DESTINATION lakedex)
  # A wheel cannot hold links, so the name that linkers look for is a linker script.
  install(FILES $<TARGET_FILE:lakedex> DESTINATION lakedex/lib
          RENAME $<TARGET_SONAME_FILE_NAME:lakedex>)
  file(GENERATE OUTPUT liblakedex.so CONTENT "INPUT($<TARGET_SONAME_FILE_NAME:lakedex>)\n")
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/liblakedex.so DESTINATION lakedex/lib)
else()
  # Links beside the extension make this build folder importable, with edits seen at once.
  file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} lakedex/*.py
       lakedex/*.pyi lakedex/py.typed)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/lakedex)
  foreach(module ${modules})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${module} ${CMAKE_CURRENT_BINARY_DIR}/${module}
         SYMBOLIC)
  endforeach()
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_BINARY_DIR}/lakedex/include SYMBOLIC)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/lakedex/lib)
  foreach(name liblakedex.so liblakedex.so.${PROJECT_VERSION_MAJOR})
    file(CREATE_LINK ${PROJECT_BINARY_DIR}/${name} ${CMAKE_CURRENT_BINARY_DIR}/lakedex/lib/${name}
         SYMBOLIC)
  endforeach()
endif()
