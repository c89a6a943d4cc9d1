# The package has the frontend's headers alone. They call NVRTC.
add_library(cudnn_frontend INTERFACE)
target_include_directories(cudnn_frontend INTERFACE include)
target_link_libraries(cudnn_frontend INTERFACE CUDA::nvrtc)
