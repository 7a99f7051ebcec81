"""Training jobs on Huawei Cloud's ModelArts: the files that are uploaded, the request, and the service."""
