cmake_minimum_required(VERSION 3.28...3.31)
project(onnxruntime_jetson LANGUAGES NONE)

if(NOT EXISTS "${JETSON_FOLDER}/plan.json")
  message(FATAL_ERROR "Build with `nox -s build-jp6`, or `pip wheel . -C jetson.target=jp6`.")
endif()

# ONNX Runtime's own CMake, in a cache folder that outlives this one. The driver adds a log,
# progress and readable failures; the options that it passes are in that folder's plan.json.
include(ExternalProject)
set(driver "${JETSON_PYTHON}" "${PROJECT_SOURCE_DIR}/tools/run.py")
ExternalProject_Add(
  onnxruntime
  SOURCE_DIR "${JETSON_FOLDER}/src"
  BINARY_DIR "${JETSON_FOLDER}/ort"
  CONFIGURE_COMMAND ${driver} step configure "${JETSON_FOLDER}"
  BUILD_COMMAND ${driver} step build "${JETSON_FOLDER}"
  INSTALL_COMMAND ""
  BUILD_ALWAYS ON
  USES_TERMINAL_CONFIGURE ON
  USES_TERMINAL_BUILD ON)

include(cmake/install.cmake)
