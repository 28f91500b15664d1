program main
  implicit none
  integer :: k, i
  complex :: z
  character(len=4) :: tag
  tag = 'abcd'
  z = cmplx(1, command_argument_count())
  z = z + z
  k = transfer(tag, k) ! here
  i = mod(k, 1000)
  print *, i, z
end
