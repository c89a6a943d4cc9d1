# ORT has no install rules for its Python package. It stages the files in its build folder.
set(built "${JETSON_FOLDER}/ort")
set(source "${JETSON_FOLDER}/src")

# The staged libraries are renewed only when the binding links, so take the real ones.
install(DIRECTORY "${built}/onnxruntime" DESTINATION . PATTERN "*.so*" EXCLUDE)
install(PROGRAMS "${built}/onnxruntime_pybind11_state.so" DESTINATION onnxruntime/capi
        RENAME "onnxruntime_pybind11_state${JETSON_EXTENSION_SUFFIX}")
foreach(library IN LISTS JETSON_LIBRARIES)
  install(PROGRAMS "${built}/${library}" DESTINATION onnxruntime/capi)
endforeach()
install(FILES "${JETSON_FOLDER}/pack/build_and_package_info.py" DESTINATION onnxruntime/capi)

# For `finish`, which turns the record into the manifest and moves the headers to the tarball.
install(FILES "${JETSON_FOLDER}/pack/jetson-build.json" DESTINATION "${SKBUILD_METADATA_DIR}")
set(public "${source}/include/onnxruntime/core")
set(include "${SKBUILD_METADATA_DIR}/include/onnxruntime")
file(GLOB headers "${public}/session/onnxruntime_*.h" "${public}/framework/provider_options.h"
     "${public}/providers/cpu/cpu_provider_factory.h")
install(FILES ${headers} DESTINATION "${include}")
foreach(header custom_op_context.h resource.h cuda/cuda_context.h cuda/cuda_resource.h)
  install(FILES "${public}/providers/${header}" DESTINATION "${include}/core/providers"
          RENAME "${header}" OPTIONAL)
endforeach()
