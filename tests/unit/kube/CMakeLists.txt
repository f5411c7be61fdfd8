if(TARGET rankwise_kube)
  rankwise_sources(sources .)
  rankwise_test(kube_test SOURCES ${sources} LIBRARIES rankwise_kube)
endif()
