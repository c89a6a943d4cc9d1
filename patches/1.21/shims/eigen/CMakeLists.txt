# The package has Eigen's headers alone.
add_library(eigen INTERFACE)
target_include_directories(eigen INTERFACE include)
add_library(Eigen3::Eigen ALIAS eigen)
