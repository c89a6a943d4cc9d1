# The package has mp11's headers alone.
add_library(boost_mp11 INTERFACE)
target_include_directories(boost_mp11 INTERFACE include)
add_library(Boost::mp11 ALIAS boost_mp11)
