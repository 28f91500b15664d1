program heat
  implicit none
  integer, parameter :: n = 12
  real(8), allocatable :: u(:), flux(:), scratch(:)
  integer :: i
  allocate(u(n))
  allocate(scratch(n))
  allocate(flux(0:n))
  do i = 1, n
    u(i) = real(i*i, 8) / n
  end do
  do i = 1, n - 1
    flux(i) = 0.25d0*(u(i + 1) - u(i))
  end do
  flux(0) = 0
  do i = 1, n
    scratch(i) = u(i) + flux(i) - flux(i - 1)
  end do
  u = scratch
  print '(a, es24.15e3)', 'left  ', u(1)
  print '(a, es24.15e3)', 'total ', sum(u)
end program
