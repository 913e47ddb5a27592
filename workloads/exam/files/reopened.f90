! Each rank opens its history file anew for every record. The remedy keeps it open.
program reopened
  use mpi
  implicit none
  integer :: rank, step, error
  character(len=8) :: variant, name
  logical :: fixed
  real(8) :: sink = 1

  call get_command_argument(1, variant)
  fixed = variant == 'fixed'
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  write (name, '(a,i1)') 'history', rank
  if (fixed) open (10, file=name, access='stream', position='append')
  do step = 1, 30
    call advance(sink)
    call append_history(name, fixed)
    call MPI_Barrier(MPI_COMM_WORLD, error)
  end do
  call MPI_Finalize(error)
  if (sink < 0) stop 1
end program

subroutine advance(sink)
  implicit none
  real(8) :: sink
  real(8) :: value
  integer :: left
  value = sink
  do left = 1, 5000000
    value = value*0.999999d0 + 0.5d0
  end do
  sink = value
end subroutine

subroutine append_history(name, is_open)
  implicit none
  character(len=8), intent(in) :: name
  logical, intent(in) :: is_open
  integer :: record
  do record = 1, 1500
    if (.not. is_open) open (10, file=name, access='stream', position='append')
    write (10) record
    if (.not. is_open) close (10)
  end do
end subroutine
