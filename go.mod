module goyolox

go 1.26.0
