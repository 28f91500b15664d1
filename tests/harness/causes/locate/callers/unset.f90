program unset
  real, allocatable :: known(:), totals(:)
  allocate(known(50))
  allocate(totals(50))  ! here
  known = 1
  totals = totals + known
  print *, sum(totals)
end program
