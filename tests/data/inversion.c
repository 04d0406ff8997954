// Takes two locks in both orders, one after the other, so it never hangs.
#include <pthread.h>

static pthread_mutex_t stock = PTHREAD_MUTEX_INITIALIZER, prices = PTHREAD_MUTEX_INITIALIZER;

static void restock(void) {
    pthread_mutex_lock(&stock);
    pthread_mutex_lock(&prices);
    pthread_mutex_unlock(&prices);
    pthread_mutex_unlock(&stock);
}

static void reprice(void) {
    pthread_mutex_lock(&prices);
    pthread_mutex_lock(&stock);
    pthread_mutex_unlock(&stock);
    pthread_mutex_unlock(&prices);
}

int main(void) {
    restock();
    reprice();
}
