/* A plug-in that leaves its frames on the stack. ROOM gives each build a frame of another size. */
void call_back(void (*function)(void)) {
    volatile char room[ROOM];
    room[0] = 0;
    function();
    (void)room[0];
}
