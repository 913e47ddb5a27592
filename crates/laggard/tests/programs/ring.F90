! The same calls through each of Fortran's three interfaces, with rank 1 late.
module physics
contains
  subroutine relax(seconds)
    real, intent(in) :: seconds
    real :: first, now
    integer, volatile :: i
    call cpu_time(first)
    now = first
    do while (now < first + seconds)
      i = 0
      do while (i < 100000)
        i = i + 1
      end do
      call cpu_time(now)
    end do
  end subroutine
end module

program ring
  use physics
#if INTERFACE == 2008
  use mpi_f08
  implicit none
  type(MPI_Request) :: requests(2)
#elif INTERFACE == 90
  use mpi
  implicit none
  integer :: requests(2)
#else
  implicit none
  include 'mpif.h'
  integer :: requests(2)
#endif
  integer :: rank, error, step, sent(3), received(3), total(1)

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  sent = rank
  do step = 1, 10
    if (rank == 1) call relax(0.03)
    call MPI_Irecv(received, 3, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, requests(1), error)
    call MPI_Isend(sent, 3, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, requests(2), error)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
    call MPI_Sendrecv_replace(received, 3, MPI_INTEGER, 1 - rank, 1, 1 - rank, 1, MPI_COMM_WORLD, &
                              MPI_STATUS_IGNORE, error)
    total = 1
    call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
    if (total(1) /= 2 .or. received(1) /= rank) error stop
  end do
  call MPI_Finalize(error)
end program
