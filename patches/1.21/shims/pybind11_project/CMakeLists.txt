# The package has pybind11's headers alone.
add_library(pybind11_headers INTERFACE)
target_include_directories(pybind11_headers INTERFACE include)
add_library(pybind11::module ALIAS pybind11_headers)
